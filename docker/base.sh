# The layer that every image shares. PIP_PYTHON points the base image's pip at the new environment,
# which can see a PyTorch that the base image has.
set -eu
python -m venv --without-pip --system-site-packages /opt/venv
pip install --no-deps --ignore-installed -r /opt/base.txt

cd /opt/venv/lib/python3*/site-packages
find numpy pyarrow scipy -type d -name tests -prune -exec rm -r {} +
rm -r pyarrow/include
# Of AWS, only S3 and the ways to sign in are used.
find botocore/data -mindepth 1 -maxdepth 1 -type d \
  ! -name s3 ! -name sts ! -name 'sso*' ! -name signin -exec rm -r {} +
