"""The state machine. The same log always yields the same decisions.

`admit.accepts` says whether an input is news, `evolve` folds any event into the state, and
`decide` says what follows from a state. Time arrives as an argument, and nothing here does I/O.

A `match` on events tries its cases in turn, and each miss is slow, so the commonest stand first.
"""
