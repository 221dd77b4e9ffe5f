"""Random mixtures as in Miller, Rao, Rose and Gersho (1995), for tests and benchmarks."""

import numpy as np

from annealed_engine.samples import Mixture


def random_mixture(rng: np.random.Generator, components: int = 24, classes: int = 4) -> Mixture:
    """Equally likely, overlapping components, each stretched and turned at random."""
    means = rng.uniform(-5, 5, (components, 2))
    deviations = rng.uniform(0.25, 0.9, (components, 1, 2))
    angles = rng.uniform(0, np.pi, components)
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    labels = np.arange(components) % classes
    return Mixture(np.full(components, 1 / components), means, rotations * deviations, labels)
