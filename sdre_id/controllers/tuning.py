"""The controllers' constants that were chosen by trial, and not derived."""

# Set points

REPORTED_MISS = 1e-3
"""The relative distance from the target to the closest steady state that an event reports."""

SAME_BRANCH, COEFFICIENT_FLOOR = 0.1, 1e-3
"""A search starts from the last steady state while no coefficient has moved by more than the first
share of itself plus the second of the largest."""

WARM_TOLERANCE = 1e-3
"""The relative size of the Gauss-Newton step at which such a search ends."""

# Planning at the limits

TIME_CONSTANTS = 4.0
"""A plan looks this many times as far ahead as the Riccati value takes to decay."""

SHORTEST_PLAN, LONGEST_PLAN = 8.0, 2000.0
"""The range of a plan's horizon in steps, unless no plan is found even for the shortest."""

REGROWTH = 1.05
"""The factor by which a horizon that had to be shortened grows again in each step."""

PATIENCE = 10.0
"""The least number of steps at the limits after which a lack of progress is reported."""

PROGRESS, SETBACK, PLANNED_PROGRESS = 0.99, 3.0, 0.9
"""Multiples of the least Riccati value so far: below the first is progress, above the second a
setback, and a plan that ends below the third is trusted to make progress."""

# The observer

AVERAGED_SAMPLES = 10
"""About how many samples the observer's default V averages over."""
