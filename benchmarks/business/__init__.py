"""Business tables, beside CatBoost, LightGBM and AutoGluon."""
