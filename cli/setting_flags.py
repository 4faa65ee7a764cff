"""Flags that are also settings. Left out, they fall to EMBRYOSTREAM_* and then to --config."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_SETTINGS: dict[str, dict[str, Any]] = {
    "watch": {"metavar": "PATH", "help": "the incubator's folder, or https://ES-SERVER"},
    "pattern": {"metavar": "TEXT", "help": "for other names: {dish}/W{well}/t{run}_z{plane}.png"},
    "central-plane": {"metavar": "N", "help": "the centre's number among zid or {plane} numbers"},
    "bit-depth": {"metavar": "N", "help": "the camera's, for 16-bit images (default: by frame)"},
    "es-user": {"metavar": "NAME", "help": "its password comes from EMBRYOSTREAM_ES_PASSWORD"},
    "es-ca-file": {
        "metavar": "FILE",
        "help": "the server's certificate or its issuer's, in PEM",
    },
    "es-certificate-name": {"metavar": "NAME", "help": "if the certificate names another host"},
    "es-days": {"metavar": "N", "help": "take dishes up to N days older than the server's newest"},
    "records": {"metavar": "FILE", "help": "a row per dish: CSV, XLSX, FHIR or HL7"},
    "mapping": {"metavar": "FILE", "help": "the lab's own column names and units, in TOML"},
    "interval": {"metavar": "15m", "help": "time between runs, for frames that carry no times"},
    "timezone": {
        "metavar": "ZONE",
        "help": "of records' and instruments' times (default: this machine's)",
    },
    "model": {
        "metavar": "DIR",
        "help": "a bundle's folder, `starter` for demonstration scores, or `archive`",
    },
    "unproven": {"action": "store_true", "help": "serve an unevaluated or no-gain bundle"},
    "morphology": {"metavar": "DIR", "help": "a network that `tune` wrote"},
    "annotations": {"metavar": "FILE", "help": "timings and features that replace the network's"},
    "outlines": {"metavar": "DIR", "help": "LabelMe files or PNG masks, named after their frames"},
    "pixel-size": {"metavar": "UM", "help": "micrometres per pixel"},
    "backend": {
        "choices": ["auto", "tensorrt", "cuda", "cpu", "reference"],
        "help": "what runs the networks (default: auto, the first of the rest that works)",
    },
    "encoder-weights": {
        "metavar": "DIR",
        "help": "a folder with the encoder's weights, to need no network",
    },
    "data-dir": {"metavar": "DIR", "help": "for this process's accounts, ledger or archive"},
    "kafka": {"metavar": "HOST:PORT", "help": "brokers, separated by commas"},
    "s3-url": {"metavar": "URL", "help": "MinIO's address; its keys come from the environment"},
    "host": {"metavar": "ADDRESS", "help": "to listen on (default: 127.0.0.1)"},
    "port": {"metavar": "N", "help": "to serve on, metrics included (0 takes a free one)"},
}
_SERVER = "es-user", "es-ca-file", "es-certificate-name", "es-days"
_NAMES = "pattern", "central-plane", "bit-depth"
SOURCE = "records", "mapping", "interval", "timezone", *_NAMES, *_SERVER
SUPPLIED = "annotations", "outlines", "pixel-size"
CLUSTER = "kafka", "s3-url", "host", "port"
STORED = "data-dir", "s3-url"


def add_setting_flags(
    parser: ArgumentParser, names: Iterable[str], helps: Mapping[str, str]
) -> None:
    """`helps` replaces the help of a setting that means something else to this command."""
    for name in names:
        options = dict(_SETTINGS[name])
        options["help"] = helps.get(name, options["help"])
        parser.add_argument(f"--{name}", default=SUPPRESS, **options)
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML")
