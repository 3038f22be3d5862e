"""Includes point one way: along the data's path, and toward base."""

import re
from pathlib import Path

from kit.tools import ROOT

# A folder may include those of earlier layers. Folders that share a layer do not know each other.
LAYERS = [
    {"base"},
    {"input"},
    {"code"},
    {"process"},
    {"walk", "archive", "writer"},
    {"pt", "coresight"},
    {"flow"},
    {"samples", "analysis"},
    {"output", "record", "api"},
    {"cli", "plugin"},
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
PROTOCOLS = LAYERS[DEPTH["pt"]]


def includes():
    """Each include of another folder's header: the file, its folder, and the header."""
    for top in ("src", "cli", "plugin"):
        for path in sorted((ROOT / top).rglob("*.[ch]")):
            name = path.relative_to(ROOT)
            folder = name.parts[1] if top == "src" else top
            for header in map(Path, re.findall(r'^#include "(.*/.*)"', path.read_text(), re.M)):
                if header.parts[0] != folder:
                    yield str(name), folder, header


def test_every_folder_has_a_layer():
    folders = {path.parent.name for path in ROOT.glob("src/*/*.c")}
    assert folders | {"cli", "plugin"} == set(DEPTH)


def test_includes_point_to_earlier_layers():
    assert [f"{name} includes {header}" for name, folder, header in includes()
            if DEPTH[header.parts[0]] >= DEPTH[folder]] == []


def test_protocols_are_known_only_through_their_table():
    assert {(name, str(header)) for name, _, header in includes()
            if header.parts[0] in PROTOCOLS} == {
        ("src/flow/protocols.c", f"{protocol}/protocol.h") for protocol in PROTOCOLS}


def test_private_headers_stay_in_their_folder():
    assert [f"{name} includes {header}" for name, _, header in includes()
            if header.stem.endswith("_private")] == []
