# Embedders run on an NVIDIA GPU. The host needs the NVIDIA Container Toolkit.
services:
  embedder:
    image: embryostream:0.1.0-gpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {DEVICE: gpu, TENSORRT: "${TENSORRT:-tensorrt}"}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu]}
