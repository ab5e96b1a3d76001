# A worker. Build from the repository's root, with --target gpu (the default) or --target cpu.

FROM python:3.12.11-slim-bookworm AS cpu
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libnuma1 \
    && rm -r /var/lib/apt/lists
COPY . /source
RUN pip install --no-cache-dir --constraint /source/cli/omnispool_cli/constraints.txt /source \
    && UV_NO_CACHE=1 omnispool install-engine --device cpu \
    && useradd --uid 10001 --create-home omnispool \
    && install -d -o 10001 /models
ENV HF_HOME=/models
USER 10001
ENTRYPOINT ["omnispool"]

FROM vllm/vllm-openai:v0.32.0 AS gpu
COPY . /source
# vLLM is there already, so install-engine only adds the media libraries and checks the pins.
RUN export UV_NO_CACHE=1 UV_BREAK_SYSTEM_PACKAGES=1 \
    && python3 -m pip install --no-cache-dir --break-system-packages \
        --constraint /source/cli/omnispool_cli/constraints.txt /source \
    && omnispool install-engine --device cuda \
    && useradd --uid 10001 --create-home omnispool \
    && install -d -o 10001 /models
# What vLLM compiles is kept beside the weights, so that a restart does not compile it again.
ENV HF_HOME=/models HOME=/home/omnispool VLLM_CACHE_ROOT=/models/cache/vllm \
    TRITON_CACHE_DIR=/models/cache/triton CUDA_CACHE_PATH=/models/cache/cuda \
    FLASHINFER_WORKSPACE_BASE=/models/cache/flashinfer
USER 10001
ENTRYPOINT ["omnispool"]
