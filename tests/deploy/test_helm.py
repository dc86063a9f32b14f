"""deploy/helm: rendered by Helm, and installed on a real API server, where no pod can run."""

import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack, suppress
from urllib.parse import parse_qs, urlsplit

import pytest
import urllib3
import yaml

from tests.support.cluster import BIN, Api, Service
from tests.support.deployed import DEPLOY, conda_program
from tests.support.kubernetes import ApiServer, Etcd
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

CHART = DEPLOY / "helm" / "crawlplatform"
EXAMPLE = yaml.safe_load((DEPLOY / "helm" / "example-values.yaml").read_text())
MINIMAL = {"image": "crawlplatform:1"}
# With the example's values, this turns on every optional part of the templates.
EVERYTHING = EXAMPLE | {
    "imagePullSecrets": ["registry"],
    "serviceAccountName": "crawler",
    "service": {"annotations": {"team": "data"}},
    "ingress": EXAMPLE["ingress"] | {"className": "public", "annotations": {"team": "data"}},
    "poolDefaults": EXAMPLE["poolDefaults"]
    | {
        "env": {"TZ": "UTC"},
        "podAnnotations": {"team": "data"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    },
}
KEDA_KINDS = ("ScaledObject", "TriggerAuthentication")


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, values, kubeconfig=tmp_path / "no-cluster"):
        command = [conda_program("helm"), *arguments, "--namespace", "crawling", "--values", "-"]
        env = {"PATH": os.defpath, "HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        text = json.dumps(values)
        return subprocess.run(command, input=text, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def render(helm):
    def objects(values):
        """Return the chart's objects by kind and name."""
        done = helm("template", "crawl", CHART, values=values)
        assert done.returncode == 0, done.stderr
        found = filter(None, yaml.safe_load_all(done.stdout))
        return {(each["kind"], each["metadata"]["name"]): each for each in found}

    return objects


@pytest.fixture(scope="module")
def kubernetes():
    with Etcd() as etcd, ApiServer(etcd) as server:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"metadata": {"name": "crawling", "labels": labels}}
        assert server.create("/api/v1/namespaces", namespace).status == 201
        for kind in KEDA_KINDS:
            define_without_schema(server, kind)
        yield server


def define_without_schema(server, kind):
    """Stand in for KEDA's definition of a kind, so that Helm can install objects of it."""
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True}
    spec = {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
    }
    definition = {"metadata": {"name": f"{plural}.keda.sh"}, "spec": spec}
    reply = server.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    assert reply.status == 201, reply.data

    def is_served():
        # Helm reads the kinds from this form of the list, which is updated separately.
        accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        headers = server.http.headers | {"Accept": accept}
        return (
            plural
            in server.http.request("GET", f"{server.url}/apis", headers=headers).data.decode()
        )

    until(is_served, f"the API to serve {plural}")


def collection(api_version, kind):
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/namespaces/crawling/{plural}"


def pod_templates(objects):
    """Return the pod of each Deployment and Job, by its name without a Job's hash."""
    return {
        re.sub(r"-[0-9a-f]{8}$", "", name): each["spec"]["template"]
        for (kind, name), each in objects.items()
        if kind in ("Deployment", "Job")
    }


def container(template):
    (only,) = template["spec"]["containers"]
    return only


def variables(template):
    return {each["name"]: each.get("value") for each in container(template)["env"]}


def secret_keys(template):
    sources = (each.get("valueFrom", {}) for each in container(template)["env"])
    return {each["secretKeyRef"]["key"] for each in sources if "secretKeyRef" in each}


@pytest.mark.parametrize("values", [MINIMAL, EVERYTHING], ids=["minimal", "everything"])
def test_helm_finds_no_fault_in_the_chart(helm, values):
    done = helm("lint", "--strict", CHART, values=values)

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("values", [MINIMAL, EVERYTHING], ids=["minimal", "everything"])
def test_every_object_and_pod_passes_strict_validation_and_the_restricted_policy(
    kubernetes, render, values
):
    objects = render(values)
    pods = [
        {"apiVersion": "v1", "kind": "Pod"} | template | {"metadata": {"name": name}}
        for name, template in pod_templates(objects).items()
    ]

    for each in (*objects.values(), *pods):
        reply = kubernetes.create(collection(each["apiVersion"], each["kind"]), each, dry_run=True)
        assert (reply.status, reply.headers.get("Warning")) == (201, None), reply.data

    # These show that the server checks both.
    for change, status in (({"nodeSelecter": {}}, 400), ({"securityContext": {}}, 403)):
        faulty = pods[0] | {"spec": pods[0]["spec"] | change}
        assert kubernetes.create(collection("v1", "Pod"), faulty, dry_run=True).status == status


def test_a_release_is_upgraded_to_a_new_image_without_undoing_the_autoscalers_choice(
    kubernetes, helm
):
    def install(values):
        command = ["upgrade", "--install", "live", CHART]
        done = helm(*command, values=values, kubeconfig=kubernetes.kubeconfig)
        assert done.returncode == 0, done.stderr

    browsers = collection("apps/v1", "Deployment") + "/live-node-browser"
    install(EXAMPLE)
    headers = kubernetes.http.headers | {"Content-Type": "application/merge-patch+json"}
    scale = {"spec": {"replicas": 7}}
    kubernetes.http.request(
        "PATCH", f"{kubernetes.url}{browsers}/scale", json=scale, headers=headers
    )

    install(EXAMPLE | {"image": "crawlplatform:2"})

    pool = kubernetes.get(browsers)["spec"]
    jobs = kubernetes.get(collection("batch/v1", "Job"))["items"]
    assert (pool["replicas"], container(pool["template"])["image"]) == (7, "crawlplatform:2")
    assert [container(job["spec"]["template"])["image"] for job in jobs] == ["crawlplatform:2"]


def test_each_selector_matches_only_its_own_pods(render):
    objects = render(EXAMPLE)
    labels = {name: each["metadata"]["labels"] for name, each in pod_templates(objects).items()}
    selectors = {key: each["spec"].get("selector") for key, each in objects.items()}

    selected = {
        key: [pod for pod in labels if each.get("matchLabels", each).items() <= labels[pod].items()]
        for key, each in selectors.items()
        if each
    }

    assert {kind for kind, _ in selected} == {"Deployment", "Service", "PodDisruptionBudget"}
    assert selected == {(kind, name): [name] for kind, name in selected}


def test_a_node_gets_only_the_node_token_and_the_chart_holds_no_secret(render):
    objects = render(EXAMPLE)
    nodes = [each for name, each in pod_templates(objects).items() if "-node-" in name]

    assert [secret_keys(node) for node in nodes] == [{"CRAWL_NODE_TOKEN"}] * 3
    assert not any("envFrom" in container(node) for node in nodes)
    assert not any(node["spec"]["automountServiceAccountToken"] for node in nodes)
    assert {"Secret", "ConfigMap"}.isdisjoint(kind for kind, _ in objects)


def test_a_pool_overrides_the_defaults_even_with_false_or_zero(render):
    defaults = {"slots": 6, "autoscaling": {"enabled": True, "minReplicas": 2}}
    pools = {
        "general": None,
        "off": {"replicas": 0, "autoscaling": {"enabled": False}},
        "spot": {"drainSeconds": 1_000_000, "autoscaling": {"minReplicas": 0}},
    }

    objects = render(MINIMAL | {"poolDefaults": defaults, "pools": pools})

    spot = pod_templates(objects)["crawl-node-spot"]
    assert {"--slots=6", "--drain-timeout=1000000s"} <= set(container(spot)["args"])
    assert spot["spec"]["terminationGracePeriodSeconds"] == 1_000_030
    assert objects["ScaledObject", "crawl-node-spot"]["spec"]["minReplicaCount"] == 0
    assert objects["Deployment", "crawl-node-off"]["spec"]["replicas"] == 0
    assert ("ScaledObject", "crawl-node-off") not in objects
    assert ("Deployment", "crawl-node-general") not in objects


@pytest.mark.parametrize("labels", [[], ["browser", "region=eu"]])
def test_keda_asks_for_the_pools_own_jobs_with_the_read_token(render, labels):
    pool = {"labels": labels, "slots": 3, "autoscaling": {"enabled": True}}

    objects = render(MINIMAL | {"existingSecret": "mine", "pools": {"general": pool}})

    scaled = objects["ScaledObject", "crawl-node-general"]["spec"]
    (trigger,) = scaled["triggers"]
    url = urlsplit(trigger["metadata"].pop("url"))
    login = objects["TriggerAuthentication", trigger["authenticationRef"]["name"]]
    node = objects["Deployment", scaled["scaleTargetRef"]["name"]]["spec"]["template"]
    assert (url.netloc, url.path) == ("crawl-scheduler.crawling.svc:6800", "/api/capacity")
    assert parse_qs(url.query, keep_blank_values=True) == {"pool": [",".join(labels)]}
    assert [word[8:] for word in container(node)["args"] if word[:8] == "--label="] == labels
    assert (trigger["type"], trigger["metricType"]) == ("metrics-api", "AverageValue")
    assert trigger["metadata"] == {
        "valueLocation": "slots_wanted",
        "targetValue": "3",
        "authMode": "bearer",
    }
    assert login["spec"] == {
        "secretTargetRef": [{"parameter": "token", "name": "mine", "key": "CRAWL_READ_TOKEN"}]
    }


def test_only_behind_an_ingress_are_forwarded_headers_trusted(render):
    plain, public = (
        variables(pod_templates(render(values))["crawl-scheduler"]) for values in (MINIMAL, EXAMPLE)
    )

    assert "FORWARDED_ALLOW_IPS" not in plain
    assert public["FORWARDED_ALLOW_IPS"] == "*"
    assert public["CRAWL_URL"] == "https://crawl.example.com"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": ""}, "set image"),
        ({"ingress": {"enabled": True}}, "set ingress.host"),
        ({"scheduler": {"env": {"CRAWL_DATABASE_URL": "x"}}}, "put it in the Secret"),
        ({"pools": {"general": {"env": {"CRAWL_TOKEN": "x"}}}}, "put it in the Secret"),
        ({"scheduler": {"env": {"CRAWL_URL": "x"}}}, "set publicUrl"),
        ({"pools": {"general": {"slot": 2}}}, "slot"),
        ({"pools": {"general": {"labels": ["a,b"]}}}, "labels"),
        ({"pools": {"Big_Pool": {}}}, "Big_Pool"),
        ({"poolDefaults": {"autoscaling": {"enabled": True, "minReplicas": 11}}}, "maxReplicas"),
    ],
)
def test_mistaken_values_are_refused(helm, values, message):
    done = helm("template", "crawl", CHART, values=MINIMAL | values)

    assert done.returncode != 0
    assert message in done.stderr


class Kubelet:
    """Stands in for the kubelet: each pod's container is a process with a port on loopback."""

    def __init__(self, stack, folder, env, secret):
        self.stack, self.folder, self.env, self.secret = stack, folder, env, secret
        self.ports = {"6800": spare_port(), "6801": spare_port()}

    def start(self, name, template):
        (home := self.folder / name).mkdir()
        env = self.env | {"PATH": f"{BIN}{os.pathsep}{os.defpath}"}
        env |= {each["name"]: self._value(each) for each in container(template)["env"]}
        words = [
            self.local(word).replace("/data", str(home)) for word in container(template)["args"]
        ]
        started = Service(name, words, env, home)
        self.stack.callback(lambda: print(name, started.log.read_text()[-2000:]))
        self.stack.callback(started.kill)
        return started

    def passes(self, probe):
        if "exec" in probe:
            command = map(self.local, probe["exec"]["command"])
            return subprocess.run(list(command), env={"PATH": os.defpath}).returncode == 0
        url = self.local(f"http://0.0.0.0:6800{probe['httpGet']['path']}")
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", url, retries=False, timeout=30).status == 200
        return False

    def local(self, text):
        text = re.sub(r"0\.0\.0\.0|\$\(POD_IP\)|crawl-scheduler\.crawling\.svc", "127.0.0.1", text)
        return re.sub(r"\b680[01]\b", lambda port: str(self.ports[port[0]]), text)

    def _value(self, variable):
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            return self.secret[reference["key"]]
        return self.local(variable.get("value", "127.0.0.1"))


def test_the_pods_commands_make_a_cluster_that_a_node_joins_and_leaves(
    render, tmp_path, env, postgresql, redis
):
    pool = {"labels": ["eu"], "autoscaling": {"enabled": True}}
    objects = render(MINIMAL | {"pools": {"general": pool}})
    pods = pod_templates(objects)
    secret = {key: secrets.token_hex(24) for key in secret_keys(pods["crawl-scheduler"])}
    secret["CRAWL_DATABASE_URL"], secret["CRAWL_REDIS_URL"] = postgresql.new_database(), redis.url
    secret["CRAWL_ARCHIVE_URL"] = str(tmp_path / "archive")
    scaler = objects["ScaledObject", "crawl-node-general"]["spec"]["triggers"][0]["metadata"]
    scheduler, node = (container(pods[f"crawl-{name}"]) for name in ("scheduler", "node-general"))

    with ExitStack() as stack:
        kubelet = Kubelet(stack, tmp_path, env, secret)
        kubelet.start("scheduler", pods["crawl-scheduler"])
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            until(lambda probe=probe: kubelet.passes(scheduler[probe]), f"the {probe}")
        login = {"Authorization": f"Bearer {secret['CRAWL_READ_TOKEN']}"}
        capacity = urllib3.request("GET", kubelet.local(scaler["url"]), headers=login, timeout=60)
        assert capacity.json()[scaler["valueLocation"]] == 0
        assert not kubelet.passes(node["livenessProbe"])

        admin = Api([kubelet.local("http://0.0.0.0:6800")], secret["CRAWL_TOKEN"])
        running = kubelet.start("node", pods["crawl-node-general"])
        (joined,) = until(lambda: admin.all("/api/nodes"), "the node to join")
        assert ("eu" in joined["labels"], joined["slots"]) == (True, 4)
        assert kubelet.passes(node["livenessProbe"])
        assert kubelet.start("built-in", pods["crawl-built-in"]).process.wait(120) == 0
        assert len(admin.all("/api/projects/crawlplatform/releases")) == 1

        assert running.stop() == 0
        until(lambda: not admin.all("/api/nodes"), "the node to leave the list")
