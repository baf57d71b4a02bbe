"""Large programs that the tests run, fetched once into .cache."""

import os
import shutil
import subprocess

from broker import fetched_once
from support import ROOT

CACHE = ROOT / ".cache"


def from_conda(name, *packages):
    """The bin folder of an environment that has these packages."""
    folder = (CACHE / name).resolve()
    for _ in fetched_once(folder):
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", *packages], check=True)
    return folder / "bin"


def servers():
    return from_conda("servers", "kubernetes-server", "etcd", "prometheus")


def torch():
    return from_conda("torch", "python=3.11", "pytorch=*=cpu_generic*", "msgpack-python")


def verifier(folder):
    """An interpreter that can run `firstfault verify`, and its variables. The checkout is linked into the folder."""
    python, installed = torch() / "python", torch().parent / "verifier"
    for _ in fetched_once(installed):
        # Beside opentelemetry-proto, which firstfault depends on, Ray cannot start without opentelemetry-api.
        packages = ["click", "msgspec", "numpy", "opentelemetry-api", "opentelemetry-proto", "ray", "z3-solver"]
        packages.append("transformers<5.40")
        install = [python, "-m", "pip", "install", "--quiet", "--constraint", ROOT / "requirements.lock", *packages]
        subprocess.run(install, check=True, env=os.environ | {"PYTHONPATH": ""})
        installed.mkdir(exist_ok=True)
    (folder / "firstfault").symlink_to(ROOT)  # a checkout need not have the package's name
    return python, {"PYTHONPATH": str(folder)}


def syslog_ng():
    """Unpacked and not installed, since Debian would remove rsyslog to make way for it."""
    folder = CACHE / "syslog-ng"
    for _ in fetched_once(folder):
        folder.mkdir(parents=True, exist_ok=True)
        packages = [
            "syslog-ng-core",
            "syslog-ng-mod-rdkafka",
            "libivykis0",
            "libnet1",
            "libpcre3",
            "libjson-c5",
            "libwrap0",
            "libglib2.0-0",
        ]
        download = ["apt-get", "download", "-qq", *packages]
        if subprocess.run(download, cwd=folder, capture_output=True).returncode:
            subprocess.run(["apt-get", "update", "-qq"], check=True)
            subprocess.run(download, cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    return folder
