"""The labels of a specified issue: one priority and one effort. Neither approves anything."""

LABELS: dict[str, tuple[str, str]] = {
    "priority:p0": ("b60205", "Urgent: goes before all other work"),
    "priority:p1": ("d93f0b", "High: goes before the usual work"),
    "priority:p2": ("fbca04", "The usual priority"),
    "priority:p3": ("c2e0c6", "Low: can wait"),
    "effort:s": ("d4e7fa", "Small: a local change"),
    "effort:m": ("8ab8e8", "Medium: several files, or a new interface"),
    "effort:l": ("3b7dc4", "Large: reaches across the project"),
}
