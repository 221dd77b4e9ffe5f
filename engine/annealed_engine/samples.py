"""A generated example of Miller, Rao, Rose and Gersho (1995), with parameters of our own."""

from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Indices


@dataclass(frozen=True, eq=False)
class Mixture:
    """Labelled Gaussian components in the plane."""

    shares: Doubles
    means: Doubles
    shapes: Doubles
    """(components, 2, 2), each mapping standard noise to its component's."""
    labels: Indices

    def draw(self, row_count: int, rng: np.random.Generator) -> tuple[Doubles, Indices]:
        """Points, (rows, 2), and their labels."""
        components = rng.choice(len(self.shares), row_count, p=self.shares)
        noise = np.einsum("rij,rj->ri", self.shapes[components], rng.normal(size=(row_count, 2)))
        return self.means[components] + noise, self.labels[components]


def wall() -> Mixture:
    """A twentieth of the rows are of class 0, yet lie behind a wall of class 1."""
    return Mixture(
        shares=np.array([0.25, 0.20, 0.05, 0.17, 0.17, 0.16]),
        means=np.array([(-3, -1), (-1, -3), (4.2, 4.2), (-0.5, 3), (1.3, 1.3), (3, -0.5)]),
        shapes=np.multiply.outer([0.8, 0.8, 0.45, 0.8, 0.8, 0.8], np.eye(2)),
        labels=np.array([0, 0, 0, 1, 1, 1]),
    )
