"""The figures of a run, and how they compare with their targets."""

import math
from dataclasses import dataclass, field


@dataclass
class Row:
    """One figure for each server or, in the `scale` section, for each size."""

    label: str
    unit: str
    # How many times better than stock ZooKeeper zkd must be. Only a rate is better when higher.
    times: float | None = None
    # Or a bound on zkd's own figure.
    at_most: float | None = None
    # Or a bound on the figure at ten times the size, over that at the smaller one.
    growth: float | None = None
    samples: dict[str, list[float]] = field(default_factory=dict)
    # Their medians.
    values: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def quotient(self, dividend: str, divisor: str) -> float | None:
        if dividend not in self.values or not self.values.get(divisor):
            return math.inf if self.values.get(dividend) and divisor in self.values else None
        return self.values[dividend] / self.values[divisor]

    def advantage(self, rival: str) -> float | None:
        return self.quotient("zkd", rival) if self.unit.endswith("/s") else self.quotient(rival, "zkd")

    def is_met(self) -> bool | None:
        """None without a target, or without the figures to judge it."""
        if self.times and (advantage := self.advantage("stock")) is not None:
            return advantage >= self.times
        if self.at_most and "zkd" in self.values:
            return self.values["zkd"] <= self.at_most
        if self.growth and (growth := self.quotient("10x", "1x")) is not None:
            return growth <= self.growth
        return None


@dataclass
class Section:
    name: str
    rows: list[Row] = field(default_factory=list)
    failure: str | None = None
    seconds: float = 0

    def failures(self) -> list[str]:
        cells = [f"{row.label}, {who}: {why}" for row in self.rows for who, why in row.failures.items()]
        return cells + ([self.failure] if self.failure else [])


def figure(value: float) -> str:
    """Three significant digits."""
    value = float(f"{value:.3g}")
    if math.isinf(value):
        return "∞"
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e4 else f"{value:g}"
