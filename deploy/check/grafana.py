"""Grafana's wiring, which is the same under Compose and Kubernetes. The tests run its panels' SQL."""

import json
import subprocess
from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml
from cluster import Failure, Object, require

FOLDER = Path(__file__).resolve().parent.parent / "grafana"
_QUIET = {
    "GF_ANALYTICS_REPORTING_ENABLED": "false",
    "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
    "GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES": "false",
    "GF_NEWS_NEWS_FEED_ENABLED": "false",
    "GF_PLUGINS_PREINSTALL_DISABLED": "true",
}


class Container(NamedTuple):
    environment: dict[str, str]
    files: dict[Path, str]  # what is mounted

    def under(self, folder: str) -> list[str]:
        return [text for path, text in self.files.items() if path.parent == Path(folder)]


def files_in_pod(container: Object, maps: dict[str, dict[str, str]]) -> dict[Path, str]:
    """`maps` has each volume that is a ConfigMap."""
    return {
        Path(mount["mountPath"], "" if "subPath" in mount else name): text
        for mount in container["volumeMounts"]
        for name, text in maps.get(mount["name"], {}).items()
        if mount.get("subPath", name) == name
    }


def _files_in_service(service: Object) -> dict[Path, str]:
    files = {}
    for mount in service["volumes"]:
        source = Path(mount["source"])
        require(source.exists(), f"Compose mounts {source}, which is not there")
        for file in source.iterdir() if source.is_dir() else [source]:
            files[mount["target"] / file.relative_to(source)] = file.read_text()
    return files


def check_services(services: Object) -> None:
    role, server = services["grafana-role"], services["grafana"]
    for service in (role, server):
        require(int(service.get("user", 0)) and service.get("read_only"), f"{service['image']} is not confined")
    check_containers(*(Container(each["environment"], _files_in_service(each)) for each in (role, server)))
    waits_for = server["depends_on"].get("grafana-role", {}).get("condition")
    require(waits_for == "service_completed_successfully", "Grafana would start though its role was not made")
    script = role["command"][0].replace("$$", "$")
    for name in ("GRAFANA_ADMIN_PASSWORD", "GRAFANA_DB_PASSWORD"):
        # With no PATH, a script that went on would find no psql.
        environment = role["environment"] | {name: "", "PATH": "/nonexistent"}
        ended = subprocess.run(["/bin/sh", "-ec", script], env=environment, capture_output=True, text=True)
        require(ended.returncode and name in ended.stderr, f"Grafana would start without {name}")


def check_containers(role: Container, server: Container) -> None:
    environment = server.environment
    for name, value in _QUIET.items():
        require(environment.get(name) == value, f"Grafana would call home without {name}={value}")
    require(environment.get("GF_SECURITY_ADMIN_PASSWORD"), "Grafana would have its default password")
    require(role.under("/run/grafana") == [(FOLDER / "role.sql").read_text()], "role.sql is not mounted")
    store = urlsplit(role.environment["POSTGRES_DSN"])
    require(str(store.password) not in str(environment), "Grafana has the store's own password")

    [source] = _provisioned(server, "datasources", "datasources")
    signs_in = source["user"], source["secureJsonData"]["password"]
    made = role.environment["GRAFANA_DB_USER"], role.environment["GRAFANA_DB_PASSWORD"]
    require(signs_in == made, "the data source does not sign in as the role that is made")
    reads = f"{source['url']}/{source['jsonData']['database']}"
    require(reads == f"{store.hostname}:{store.port}{store.path}", f"the data source reads {reads}, not the store")

    [provider] = _provisioned(server, "dashboards", "providers")
    dashboards = server.under(provider["options"]["path"])
    shipped = [file.read_text() for file in (FOLDER / "dashboards").iterdir()]
    require(sorted(dashboards) == sorted(shipped), "the provider does not find every dashboard")
    home = Path(environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    require(home in server.files, f"the home dashboard {home} is not mounted")
    for panel in (panel for text in dashboards for panel in json.loads(text)["panels"]):
        named = {"type": source["type"], "uid": source["uid"]}
        require(panel["datasource"] == named, f"the panel {panel['title']} names another data source")


def _provisioned(server: Container, folder: str, key: str) -> list[Object]:
    texts = server.under(f"/etc/grafana/provisioning/{folder}")
    require(texts, f"nothing is mounted in provisioning/{folder}")
    try:
        return [each for text in texts for each in yaml.safe_load(Template(text).substitute(server.environment))[key]]
    except KeyError as error:
        raise Failure(f"provisioning/{folder} lacks {error}") from None
