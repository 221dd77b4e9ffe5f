"""CatBoost and LightGBM with their defaults, on columns prepared as a careful user would."""

from contextlib import suppress

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

TEXT_COMPONENTS = 30
CALENDAR = ("year", "month", "day", "dayofweek", "hour")


def _as_dates(column: pd.Series, errors: str = "coerce") -> pd.Series:
    return pd.to_datetime(column, format="ISO8601", utc=True, errors=errors)


def _holds_dates(column: pd.Series) -> bool:
    with suppress(ValueError):
        return _as_dates(column, errors="raise").notna().any()
    return False


def _holds_text(column: pd.Series) -> bool:
    """Whether the cells are mostly distinct, and of several words."""
    cells = column.dropna()
    return cells.nunique() > len(cells) / 2 and cells.str.count(" ").mean() >= 3


class Preparation:
    """Numbers and categories as they are, dates as calendar parts, and text as TF-IDF's SVD."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.numbers = list(rows.select_dtypes("number"))
        self.dates, self.texts, self.categories = [], {}, []
        for name, column in rows.drop(columns=self.numbers).astype("str").items():
            if _holds_dates(column):
                self.dates.append(name)
            elif _holds_text(column):
                svd = TruncatedSVD(TEXT_COMPONENTS, random_state=0)
                self.texts[name] = make_pipeline(TfidfVectorizer(), svd).fit(column.fillna(""))
            else:
                self.categories.append(name)

    def apply(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The categories come last, and columns are numbered: LightGBM refuses some names."""
        columns = [pd.to_numeric(rows[name], errors="coerce") for name in self.numbers]
        for name in self.dates:
            dates = _as_dates(rows[name]).dt
            columns += [getattr(dates, part) for part in CALENDAR]
        for name, pipeline in self.texts.items():
            columns += list(pipeline.transform(rows[name].fillna("")).T)
        columns += [
            rows[name].astype("str").fillna("").astype("category") for name in self.categories
        ]
        return pd.DataFrame(dict(enumerate(columns)), index=rows.index)


class Booster:
    """A fitted `catboost` or `lightgbm` model, with the preparation of its columns."""

    def __init__(
        self, library: str, rows: pd.DataFrame, labels: pd.Series, signs: dict | None = None
    ) -> None:
        """`signs` holds LightGBM's monotone constraints, by numeric column."""
        self.preparation = Preparation(rows)
        prepared = self.preparation.apply(rows)
        if library == "catboost":
            from catboost import CatBoostClassifier

            self.model = CatBoostClassifier(
                cat_features=list(prepared.select_dtypes("category")),
                thread_count=1,
                verbose=False,
                allow_writing_files=False,
            )
        else:
            from lightgbm import LGBMClassifier

            self.model = LGBMClassifier(n_jobs=1, verbose=-1)
            if signs:
                own = [signs.get(name, 0) for name in self.preparation.numbers]
                self.model.set_params(
                    monotone_constraints=own + [0] * (prepared.shape[1] - len(own))
                )
        self.classes = list(self.model.fit(prepared, labels.to_numpy(object)).classes_)

    def probabilities(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(self.preparation.apply(rows))
