"""The OpenAPI document declares every field of real answers, in forms that generators can use."""

import copy
import re
import shutil

import jsonschema_rs
import pytest

from tests.faces import output_of, program, run_as_user
from tests.journey import REPOSITORY
from tests.server import wait_until

OPEN_OBJECTS = {
    # Keyed by the user's own columns, or by the options of a type of job or a kind of model.
    "Explanations.explanations",
    "Job.request",
    "Model.summary",
    "Page_dict_str__Any__.items",
    "Prototype.median",
    "Prototype.values",
    "RequestParameters.decision",
    "Sample.settings",
}


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from objects_in(each)


def fields_of(document):
    for name, schema in document["components"]["schemas"].items():
        for field, described in schema.get("properties", {}).items():
            yield f"{name}.{field}", described


def test_only_the_listed_fields_are_untyped_objects(document):
    untyped = {
        name
        for name, field in fields_of(document)
        if any(each.get("additionalProperties") is True for each in objects_in(field))
    }
    assert untyped <= OPEN_OBJECTS


def test_no_two_schemas_share_a_name(document):
    assert [name for name in document["components"]["schemas"] if name.startswith("annealed")] == []


def test_no_field_has_a_form_that_generators_get_wrong(document):
    for name, field in fields_of(document):
        assert name.partition(".")[2] not in ("true", "false", "null"), name
        assert "default" not in field, name
        assert sum(each != {"type": "null"} for each in field.get("anyOf", ())) <= 1, name
    for name, schema in document["components"]["schemas"].items():
        for field in schema.get("properties", {}).keys() - {*schema.get("required", ())}:
            assert "minItems" not in schema["properties"][field], f"let {name}.{field} be null"


@pytest.fixture(scope="module")
def call(document, client):
    """A function that makes a call, and checks that the document declares all of its answer."""
    closed = copy.deepcopy(document["components"])
    for schema in closed["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)

    def call(method, template, names, may_refuse=False, **request):
        response = client.request(method, template.format_map(names), **request)
        assert response.is_success or may_refuse, response.text
        answers = document["paths"][template][method.lower()]["responses"]
        answer = answers.get(str(response.status_code)) or answers["4XX"]
        media_type = response.headers["content-type"].partition(";")[0]
        if not media_type.endswith("json"):
            return None
        schema = answer["content"][media_type]["schema"] | {"components": closed}
        faults = jsonschema_rs.Draft202012Validator(schema).iter_errors(response.json())
        assert [(fault.instance_path, fault.message[:2000]) for fault in faults] == [], template
        return response.json()

    return call


def read_everything(document, call, names):
    for template, operations in document["paths"].items():
        if "get" in operations and {*re.findall("{(.+?)}", template)} <= names.keys():
            # The older items of a list are those of other tests.
            is_paged = any(
                each["name"] == "limit" for each in operations["get"].get("parameters", ())
            )
            call("GET", template, names, may_refuse=True, params={"limit": 1} if is_paged else None)


def test_real_answers_have_no_undeclared_field(document, client, call):
    header, *lines = client.get("/v1/samples/churn").text.splitlines(keepends=True)
    known, new = (
        call("POST", "/v1/datasets", {}, files={"file": header + "".join(part)})["id"]
        for part in (lines[:300], lines[300:500])
    )

    def run(template, names, **body):
        job = call("POST", template, names, json=body, params={"wait": 180})
        assert job["status"] == "succeeded", job
        return job

    training = {
        "dataset_id": known,
        "target": "churned",
        "model_name": "typed",
        "segment_by": ["region", "age", "signed_up"],
        "promote": {"alias": "production", "dataset_id": new},
    }
    members = [{"kind": "maxent", "l2": 1}, {"kind": "prototype", "prototypes": 2}]
    by_time = {"method": "holdout", "order_by": "signed_up"}
    for settings in (
        {"algorithm": members[0], "validation": {"folds": 2}, "class_weight": "balanced"},
        {"algorithm": members[1], "validation": {"method": "none"}},
        {"algorithm": {"kind": "committee", "members": members}, "validation": by_time},
    ):
        job = run("/v1/jobs", {}, **training, **settings)
        names = {"ref": job["result"]["model_id"], "name": "typed", "version": "latest"}
        names |= {"job_id": job["id"], "dataset_id": known}
        run("/v1/models/{ref}/evaluations", names, dataset_id=new, decision={"min_confidence": 0.6})
        run("/v1/models/{ref}/batches", names, dataset_id=new)
        rows = call("GET", "/v1/datasets/{dataset_id}/rows", names, params={"limit": 2})["items"]
        call("POST", "/v1/models/{ref}/predict", names, json={"rows": rows})
        call("POST", "/v1/models/{ref}/explain", names, json={"rows": rows, "top_k": 1})
        read_everything(document, call, names)

    decision = {"goal": {"recall": 0.8}, "min_confidence": 0.1}
    names["ref"] = call("POST", "/v1/models/{ref}/versions", names, json={"decision": decision})[
        "id"
    ]
    call("PUT", "/v1/models/{name}/log", names, json={"retention_days": 1})
    call(
        "POST",
        "/v1/models/{ref}/predict",
        names,
        json={"rows": rows, "ids": ["a", "b"], "reasons": 2},
    )
    labels = [{"id": "a", "label": "yes"}, {"id": "b", "label": "no"}]
    call("POST", "/v1/models/{name}/feedback", names, json={"items": labels})
    wait_until(lambda: call("GET", "/v1/models/{name}/performance", names)["items"], interval=0.5)
    read_everything(document, call, names)
    client.delete("/v1/models/typed/log").raise_for_status()


def test_auto_takes_null_for_every_kind(server):
    dataset = server.upload("x,label\n1,a\n2,b\n3,a\n4,b\n")
    job = server.submit(dataset["id"], algorithm={"kind": "auto", "kinds": None})
    server.client.post(f"/v1/jobs/{job['id']}/cancel")
    assert {"maxent", "committee"} <= {*job["request"]["algorithm"]["kinds"]}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_generated_typescript_client_uploads_trains_and_predicts(server, tmp_path):
    ignored = shutil.ignore_patterns("node_modules")
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples", ignore=ignored)
    for command in (["ci"], ["run", "generate"], ["start"]):
        folder = tmp_path / "examples" / "typescript"
        printed = output_of(run_as_user(server, program("npm"), *command, cwd=folder))
    assert re.search(r"bananas-ts@1: maxent, validation error \d\.\d+", printed)
    assert "unripe ripe" in printed
