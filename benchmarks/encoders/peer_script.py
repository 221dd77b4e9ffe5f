"""The server that a developer would otherwise write, in the peers' own environment.

python peer_script.py TRAIN.csv PORT
"""

import sys

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

train = pd.read_csv(sys.argv[1], keep_default_na=False)
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
head = LogisticRegression(C=30, max_iter=300).fit(encoder.encode(list(train.text)), train.label)
app = FastAPI()


class Row(BaseModel):
    text: str


class Request(BaseModel):
    rows: list[Row]


class Answer(BaseModel):
    labels: list[str]
    probabilities: list[list[float]]


# On one core a thread would only add its own cost.
@app.post("/predict")
async def predict(request: Request) -> Answer:
    probabilities = head.predict_proba(encoder.encode([row.text for row in request.rows]))
    labels = head.classes_[probabilities.argmax(axis=1)]
    return Answer(labels=labels.tolist(), probabilities=probabilities.tolist())


uvicorn.run(app, port=int(sys.argv[2]), log_level="warning")
