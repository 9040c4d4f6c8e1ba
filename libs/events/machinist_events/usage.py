"""Model tokens, as the gateway counted them."""

from msgspec import Struct


class Tokens(Struct, frozen=True, omit_defaults=True):
    input: int = 0  # without the cached ones
    cached: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cached + self.output

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(
            self.input + other.input, self.cached + other.cached, self.output + other.output
        )
