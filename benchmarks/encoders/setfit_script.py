"""SetFit on one draw, in the peers' own environment. It prints its error and its times as JSON.

python setfit_script.py TRAIN.csv TEST.csv ITERATIONS
"""

import json
import sys
import tempfile
import time

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

train, test = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3])
model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
began, cpu_began = time.perf_counter(), time.process_time()
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, num_iterations=int(sys.argv[3]), save_strategy="no", report_to="none"
    )
    Trainer(model, arguments, train_dataset=Dataset.from_pandas(train)).train()
spent = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - cpu_began}
wrong = model.predict(list(test.text)) != test.label.to_numpy()
print(json.dumps({"error": float(wrong.mean()), **spent}))
