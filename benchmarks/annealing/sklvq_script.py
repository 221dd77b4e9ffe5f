"""Fits sklvq's GLVQ in its own environment, and prints one JSON list.

python sklvq_script.py ARRAYS.npz PER_CLASS SEEDS ITERATIONS

Its L-BFGS solver with the sigmoid activation is both faster and more accurate than its defaults.
"""

import json
import sys
import time

import numpy as np
import sklvq

path, per_class, seeds, iterations = sys.argv[1:]
# It is faster on arrays that are stored row by row.
arrays = {name: np.ascontiguousarray(array) for name, array in np.load(path).items()}
results = []
for seed in range(int(seeds)):
    model = sklvq.GLVQ(
        activation_type="sigmoid",
        activation_params={"beta": 10},
        solver_type="lbfgs",
        solver_params={"options": {"maxiter": int(iterations)}},
        prototype_n_per_class=int(per_class),
        random_state=seed,
    )
    began = time.perf_counter()
    model.fit(arrays["train"], arrays["train_labels"])
    results.append(
        {
            "seconds": time.perf_counter() - began,
            "train_error": 100 - 100 * model.score(arrays["train"], arrays["train_labels"]),
            "error": 100 - 100 * model.score(arrays["test"], arrays["test_labels"]),
            "prototypes": model.prototypes_.tolist(),
            "labels": model.prototypes_labels_.tolist(),
        }
    )
print(json.dumps(results))
