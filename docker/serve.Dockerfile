# `resladder serve`. It has no torch, and shares its first layer with the stage images.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
ENV PATH=/opt/venv/bin:$PATH PIP_PYTHON=/opt/venv/bin/python PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 HOME=/tmp USER=resladder
COPY docker/base.sh docker/base.txt /opt/
RUN sh /opt/base.sh

COPY docker/serve.txt /opt/
RUN pip install --no-deps -r /opt/serve.txt

COPY pyproject.toml README.md /opt/resladder/
COPY src /opt/resladder/src
RUN pip install --no-deps /opt/resladder
USER 65532:65532
WORKDIR /tmp
EXPOSE 8000
ENTRYPOINT ["resladder"]
