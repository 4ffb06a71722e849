"""The instructions of the CPU's loops, for 32 elements. Run with -s for the counts."""

import json
import os
import re
import subprocess
from collections import deque
from pathlib import Path

import pytest

# Rewrite it with LOWPREC_RECORD_COUNTS=1, once a change in it is understood.
RECORD = Path(__file__).with_name("loops.json")
# The first of these that a loop's name has is its recipe's.
STORAGES = {
    "master_copy<": "master",
    "pair<": "collage_plus",
    "split<": "split24_packed",
    "mean_and_rms<": "stochastic_packed",
    "mean_and_square<": "stochastic_byte",
}
TILES = {"avx2": 1, "avx512": 2}


def shortest_cycle(code):
    """Through a division, which is the way that takes none of the rare branches."""
    places = {address: at for at, (address, _) in enumerate(code)}

    def following(at):
        text = code[at][1]
        jump = re.match(r"j\w+\s+([0-9a-f]+) ", text)
        onward = [] if text.startswith(("jmp", "ret")) or at + 1 == len(code) else [at + 1]
        return onward + ([places[jump[1]]] if jump and jump[1] in places else [])

    def length_from(start):
        distances, queue = {}, deque([(start, 0)])
        while queue and start not in distances:
            at, distance = queue.popleft()
            for to in following(at):
                if to not in distances:
                    distances[to] = distance + 1
                    queue.append((to, distance + 1))
        return distances.get(start, len(code))

    return min(length_from(at) for at, (_, text) in enumerate(code) if text.startswith("vdivps"))


def test_no_loop_gets_longer(root, tmp_path):
    facts = [subprocess.getoutput(f"g++ {flag}") for flag in ("-dumpmachine", "-dumpfullversion")]
    compiler, recorded = " ".join(facts), json.loads(RECORD.read_text())
    if compiler != recorded["g++"] and "LOWPREC_RECORD_COUNTS" not in os.environ:
        pytest.skip(f"the counts were recorded with g++ {recorded['g++']}")
    flags = ["-std=c++17", "-O2", "-DNDEBUG", f"-I{root}/include", f"-I{root}/examples"]
    source, compiled = RECORD.with_suffix(".cpp"), tmp_path / "loops.o"
    subprocess.run(["g++", *flags, "-c", source, "-o", compiled], check=True)
    listing = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", compiled], text=True)
    counts = {}
    for function in listing.split("\n\n"):
        name = function.partition("\n")[0]
        if (
            (path := re.search(r"(avx2|avx512)_loop", name))
            and name.endswith(">:")
            and ".cold" not in name
        ):
            recipe = next(recipe for storage, recipe in STORAGES.items() if storage in name)
            code = re.findall(r"^\s+([0-9a-f]+):\t(.*)", function, re.MULTILINE)
            tiles = TILES[path[1]] * (2 if recipe == "stochastic_byte" else 1)
            counts[f"{recipe}, {path[1]}"] = shortest_cycle(code) / tiles
    print(counts)
    if "LOWPREC_RECORD_COUNTS" in os.environ:
        recorded = {"g++": compiler, "loops": counts}
        RECORD.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
    assert len(counts) == len(STORAGES) * len(TILES)
    assert counts["split24_packed, avx512"] <= 160
    assert {
        name: counts[name] for name, most in recorded["loops"].items() if counts[name] > most
    } == {}
