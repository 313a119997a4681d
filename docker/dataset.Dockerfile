# The dataset and weights stages, and the tasks that only keep records. It has no torch.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}
ENV PATH=/opt/venv/bin:$PATH PIP_PYTHON=/opt/venv/bin/python PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 HOME=/tmp USER=resladder
COPY docker/base.sh docker/base.txt /opt/
RUN sh /opt/base.sh

COPY pyproject.toml README.md /opt/resladder/
COPY src /opt/resladder/src
RUN pip install --no-deps /opt/resladder
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["resladder"]
