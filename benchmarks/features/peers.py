"""What a scikit-learn user would fit instead of each kind, encoding included."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

UNITS = 32
_LINEAR = LogisticRegression(max_iter=300)
PEERS: dict[str, tuple[BaseEstimator, ...]] = {
    "maxent": (_LINEAR,),
    "induce": (LGBMClassifier(verbose=-1),),
    "rbf": (Nystroem(n_components=UNITS, random_state=0), _LINEAR),
    "mlp": (MLPClassifier((UNITS,), early_stopping=True, random_state=0),),
}


def fit(kind: str, rows: pd.DataFrame, labels: pd.Series) -> Pipeline:
    numbers = list(rows.select_dtypes(np.number))
    words = [name for name in rows.select_dtypes(exclude=np.number) if name != "text"]
    encoder = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), words),
        *([(TfidfVectorizer(), "text")] if "text" in rows else []),
    )
    # BLAS's threads fight OpenMP's, which makes scikit-learn several times slower on two cores.
    with threadpool_limits(1, "blas"):
        return make_pipeline(encoder, *map(clone, PEERS[kind])).fit(rows, labels.to_numpy(object))
