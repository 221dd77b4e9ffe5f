"""Whether two sets of counts differ by a distance that matters, and by more than chance.

For a column whose bins hold the shares p in training and q later, the distance is Hellinger's,

    H² = 1 - sum(sqrt(p q)),

less what the two samples' noise would give. Chance is judged by three two-sample tests, each
sharp where the others are blunt, and Bonferroni's bound joins them across bins, tests and columns:

    all bins at once    Pearson's chi-squared, for many small changes
    each bin            exact, for a category that vanishes or a value that never occurred
    each cut            exact, for numbers that move one way
"""

import numpy as np
from scipy.special import betainc, chdtrc

from annealed_engine.numerics.arrays import Doubles, Flags, Indices

LEAST_DISTANCE = 0.07
"""That of a normal curve moved by a fifth of its deviation, or of renaming 1 row in 200."""
FALSE_ALARM_RATE = 0.02
"""A bound for all columns together. The true rate is far lower, since the tests overlap."""
_MOST_ROWS_SHARE = 0.5
"""Served rows repeat, as when the same customers are scored every day. So however many they are,
they count for no more than this share of the training rows."""
_LEAST_EXPECTED = 5
"""Cochran's rule for a bin of a chi-squared test."""


def compare_counts(
    before: Doubles, after: Doubles, starts: Indices, is_ordered: Flags
) -> tuple[Doubles, Flags]:
    """Each column's distance, and whether it has drifted.

    The counts of all columns lie end to end, from their `starts`, and neither side is empty.
    An ordered column's last bin, that of its gaps, is outside the order.
    """
    sizes = np.diff(starts, append=len(before))

    def total(counts: Doubles) -> Doubles:
        return np.add.reduceat(counts, starts).repeat(sizes)

    def below(counts: Doubles) -> Doubles:
        running = np.cumsum(counts)
        return np.maximum(running - (running - counts)[starts].repeat(sizes), 0)

    def least(chances: Doubles, counted: Flags) -> Doubles:
        tests = np.maximum(np.add.reduceat(counted, starts, dtype=np.intp), 1)
        return np.minimum.reduceat(np.where(counted, chances, 1), starts) * tests

    rows_before, served = total(before), total(after)
    rows_after = 1 / (1 / served + 1 / (_MOST_ROWS_SHARE * rows_before))
    p, q = before / rows_before, after / served
    after, rows = q * rows_after, rows_before + rows_after
    noise = 1 / rows_before + 1 / served

    pooled = (before + after) / rows
    is_large = pooled * rows_after >= _LEAST_EXPECTED
    terms = np.divide((p - q) ** 2, pooled, out=np.zeros_like(p), where=is_large)
    statistic = np.add.reduceat(terms * rows_before * rows_after / rows, starts)
    all_bins = chdtrc(np.maximum(np.add.reduceat(is_large, starts, dtype=np.intp), 1), statistic)

    is_used = before + after >= 1
    each_bin = least(_exact_chance(before, after, rows_before, rows_after), is_used)
    is_cut = is_used & is_ordered.repeat(sizes)
    cuts = _exact_chance(below(before), below(after), rows_before, rows_after)
    chance = np.minimum(np.minimum(all_bins, each_bin), least(cuts, is_cut)) * 3 * len(starts)

    by_noise = np.add.reduceat(np.minimum(noise / 8, p * (1 - p) / 2), starts)
    squared = 1 - np.add.reduceat(np.sqrt(p * q), starts)
    distance = np.sqrt(np.clip((squared - by_noise) / (1 - by_noise), 0, 1))
    return distance, (distance >= LEAST_DISTANCE) & (chance <= FALSE_ALARM_RATE)


def _exact_chance(
    before: Doubles, after: Doubles, rows_before: Doubles, rows_after: Doubles
) -> Doubles:
    """The two-sided chance of a bin's rows falling so unevenly between the samples.

    The binomial bounds Fisher's test, and most tightly for the smaller of a bin and its complement.
    """
    rows = rows_before + rows_after
    is_most = before + after > rows / 2
    before = np.where(is_most, rows_before - before, before)
    after = np.where(is_most, rows_after - after, after)
    share = rows_after / rows
    is_up = after * rows_before > before * rows_after
    more = np.maximum(np.where(is_up, after, before), 1e-9)
    fewer = np.maximum(np.where(is_up, before, after), 0)
    chance: Doubles = 2 * betainc(more, fewer + 1, np.where(is_up, share, 1 - share))
    return chance
