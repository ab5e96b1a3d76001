"""Programs that answer as nvidia-smi and nvcc do, and folders whose weights are all holes."""

import json
import math
import os

MIB = 1024**2


def install_nvidia_smi(folder, monkeypatch, *cards, driver="580.65.06"):
    """Each card is its name, its memory in MiB, what is in use of that, and its capability."""
    rows = [f"{n}, GPU-{n}, {driver}, {c[2]}, {c[1]}, {c[0]}" for n, c in enumerate(cards)]
    capabilities = [f"{number}, {card[3]}" for number, card in enumerate(cards)]
    (program := folder / "nvidia-smi").write_text(
        '#!/bin/sh\ncase "$1" in *compute_cap) echo "{}";; *) echo "{}";; esac'.format(
            "\n".join(capabilities), "\n".join(rows)
        )
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def install_nvcc(folder, monkeypatch, release):
    """Makes `folder` the machine's CUDA toolkit, which is empty if `release` is None."""
    monkeypatch.setenv("CUDA_HOME", str(folder))
    if release:
        (program := folder / "bin/nvcc").parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho Cuda compilation tools, release {release}")
        program.chmod(0o755)


def hollow_model(folder, config, parameters):
    """`parameters` gives each part's number of them."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    header, offset = {}, 0
    for name, count in parameters.items():
        end = offset + 2 * math.ceil(count)
        header[name] = {"dtype": "BF16", "shape": [math.ceil(count)], "data_offsets": [offset, end]}
        offset = end
    encoded = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        file.truncate(file.tell() + offset)
    return folder
