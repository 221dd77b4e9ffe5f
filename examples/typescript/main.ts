// Upload, train and predict through types that are generated from the service's OpenAPI document.
//
//     npm ci && npm run generate && npm start

import { openAsBlob } from "node:fs";

import createClient from "openapi-fetch";

import type { paths } from "./api.js";

const { ANNEALED_URL = "http://127.0.0.1:8000", ANNEALED_API_KEY } = process.env;
const api = createClient<paths>({
  baseUrl: ANNEALED_URL,
  headers: ANNEALED_API_KEY ? { Authorization: `Bearer ${ANNEALED_API_KEY}` } : {},
});

function dataOf<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const file = await openAsBlob("../bananas.csv");
const dataset = dataOf(
  await api.POST("/v1/datasets/upload", {
    body: { file: "bananas.csv" },
    bodySerializer() {
      const form = new FormData();
      form.set("file", file, "bananas.csv");
      return form;
    },
  }),
);

const job = dataOf(
  await api.POST("/v1/jobs", {
    params: { query: { wait: 120 } },
    body: {
      dataset_id: dataset.id,
      target: "label",
      model_name: "bananas-ts",
      algorithm: { kind: "maxent", l2: 1 },
    },
  }),
);
if (!job.result?.model_id) throw new Error(job.error?.detail ?? `The job is ${job.status}.`);

const params = { path: { ref: job.result.model_id } };
const { name, version, algorithm, metrics } = dataOf(await api.GET("/v1/models/{ref}", { params }));
const error = metrics.validation?.error?.toFixed(3);
console.log(`${name}@${version}: ${algorithm.kind}, validation error ${error}`);

const rows = [
  { spots: 0, age_days: 1 },
  { spots: 25, age_days: 9 },
];
const { labels } = dataOf(await api.POST("/v1/models/{ref}/predict", { params, body: { rows } }));
console.log(...labels);
