# From the repository's root:
#   docker build -f deploy/Dockerfile -t embryostream:0.1.0-cpu .
#   docker build -f deploy/Dockerfile -t embryostream:0.1.0-gpu --build-arg DEVICE=gpu .
ARG BASE=python:3.11-slim-bookworm
ARG DEVICE=cpu

FROM ${BASE} AS empty
ARG TORCH="torch==2.14.1 torchvision==0.29.1"
ENV PATH=/opt/embryostream/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN /usr/local/bin/pip install uv && python -m venv /opt/embryostream

# uv knows where PyTorch keeps its wheels without CUDA.
FROM empty AS cpu
RUN uv pip install --no-cache --compile-bytecode --python /opt/embryostream --torch-backend cpu $TORCH

# These wheels bring CUDA's libraries. The driver comes from the host.
FROM empty AS gpu
# tensorrt runs on every card from Turing on. tensorrt-rtx is smaller, but not for a T4, H100 or B200.
ARG TENSORRT=tensorrt
ENV EXTRAS=[$TENSORRT]
RUN pip install $TORCH

FROM ${DEVICE} AS installed
COPY . /source
RUN pip install "/source${EXTRAS:-}"
RUN install -D -m 644 -T "$(python -c 'from embryostream.inference.backends.weights import find_weights; print(find_weights())')" /opt/weights/model.safetensors

FROM ${BASE}
RUN groupadd --gid 10001 embryostream \
 && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp embryostream \
 && install -d -o 10001 -g 10001 /cache /data
COPY --from=installed /opt /opt
ENV PATH=/opt/embryostream/bin:$PATH \
    HOME=/tmp \
    HF_HUB_OFFLINE=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PYTHONUNBUFFERED=1 \
    EMBRYOSTREAM_ENCODER_WEIGHTS=/opt/weights \
    EMBRYOSTREAM_CACHE_DIR=/cache \
    EMBRYOSTREAM_DATA_DIR=/data
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["embryostream"]
