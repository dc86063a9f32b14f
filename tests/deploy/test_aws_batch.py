"""deploy/aws-batch, checked against botocore's model of the Batch API. Nothing calls AWS."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from botocore.exceptions import ParamValidationError
from botocore.session import Session
from botocore.validate import validate_parameters

from tests.support.cluster import BIN, Cluster, Service
from tests.support.deployed import DEPLOY
from tests.support.ports import spare_port
from tests.support.waiting import until

SCRIPT = DEPLOY / "aws-batch" / "autoscale.sh"
DEFINITION = json.loads((DEPLOY / "aws-batch" / "job-definition.json").read_text())
CONTAINER = DEFINITION["containerProperties"]


def validate(operation, request):
    shape = Session().get_service_model("batch").operation_model(operation).input_shape
    validate_parameters(request, shape)
    check_choices(request, shape)


def check_choices(value, shape):
    """Check the values of enums, which botocore leaves to the server."""
    if shape.type_name == "structure":
        for name, member in value.items():
            check_choices(member, shape.members[name])
    elif shape.type_name == "list":
        for member in value:
            check_choices(member, shape.member)
    elif (choices := getattr(shape, "enum", None)) and value not in choices:
        raise ParamValidationError(report=f"{value!r} is not one of {choices}")


def record_calls(folder, program):
    """Put a stand-in for a program in the folder. Return a function that gives its arguments."""
    record = folder / f"{program}.json"
    (folder / program).write_text(
        f"#!{sys.executable}\nimport json, os, pathlib, sys\n"
        f"draft = pathlib.Path({str(folder)!r}, str(os.getpid()))\n"
        "draft.write_text(json.dumps(sys.argv[1:]))\n"
        f"draft.rename({str(record)!r})\n"
    )
    (folder / program).chmod(0o755)
    return lambda: record.exists() and json.loads(record.read_text())


def submit_request(arguments):
    """Turn the arguments of `aws batch submit-job` into the request that it sends."""
    assert arguments[:2] == ["batch", "submit-job"]
    request = {}
    for option, value in zip(arguments[2::2], arguments[3::2], strict=True):
        first, *rest = option.removeprefix("--").split("-")
        request[first + "".join(map(str.title, rest))] = value
    pairs = request["parameters"].split(",")
    return request | {"parameters": dict(pair.split("=") for pair in pairs)}


def after(option, words):
    return words[words.index(option) + 1]


def test_the_job_definition_is_a_valid_request():
    validate("RegisterJobDefinition", DEFINITION)


@pytest.mark.parametrize("mistake", [{"platformCapabilities": ["FARGAT"]}, {"retries": 1}])
def test_a_mistake_in_it_would_be_found(mistake):
    with pytest.raises(ParamValidationError):
        validate("RegisterJobDefinition", DEFINITION | mistake)


def test_the_token_is_given_by_reference():
    assert [each["name"] for each in CONTAINER["environment"]] == ["CRAWL_URL"]
    assert [(each["name"], each["valueFrom"][:8]) for each in CONTAINER["secrets"]] == [
        ("CRAWL_TOKEN", "arn:aws:")
    ]


def test_the_script_submits_that_definition_with_the_nodes_name_and_slots(tmp_path):
    called = record_calls(tmp_path, "crawlctl")

    subprocess.run([SCRIPT, "--max", "3"], env={"PATH": str(tmp_path)}, check=True)

    words, node = called(), CONTAINER["command"]
    request = submit_request(words[words.index("aws") + 1 :])
    validate("SubmitJob", request)
    assert request["jobDefinition"] == DEFINITION["jobDefinitionName"]
    assert request["parameters"] == {after("--name", node).removeprefix("Ref::"): "{name}"}
    assert (after("--max", words), after("--slots", words)) == ("3", after("--slots", node))


@pytest.mark.servers
@pytest.mark.long
def test_the_submitted_jobs_command_joins_as_the_node_that_the_autoscaler_asked_for(tmp_path):
    submitted = record_calls(tmp_path, "aws")
    with Cluster(tmp_path) as cluster, ExitStack() as stack:
        path = os.pathsep.join([str(tmp_path), str(BIN), os.defpath])
        env = cluster.env | {"PATH": path, "CRAWL_TOKEN": cluster.node_token}
        autoscaler = Service("autoscale", [SCRIPT, "--min", "1", "--max", "1"], env, tmp_path)
        stack.callback(autoscaler.kill)
        name = submit_request(until(submitted, "a job to be submitted"))["parameters"]["name"]

        local = {"Ref::name": name, "0.0.0.0": "127.0.0.1", "6801": str(spare_port())}
        command = [local.get(word, word) for word in CONTAINER["command"]]
        stack.callback(Service("node", command, env | {"TMPDIR": str(tmp_path)}, tmp_path).kill)

        node = until(lambda: cluster.api.node(name), "the node to join")
        assert (node["slots"], node["ephemeral"]) == (4, True)
