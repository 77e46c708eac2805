#!/bin/sh
# Installs the bundle that this file lies in, with no network:  sudo sh install.sh [FOLDER]
set -eu
bundle=$(cd "$(dirname "$0")" && pwd)
folder=${1:-/opt/edge-derm}
python=${PYTHON:-python3}

fail() {
    echo "error: $1" >&2
    exit 2
}

[ -f "$bundle/target" ] || fail "$bundle: not a bundle; make one with deploy/bundle.py"
# A 32-bit Raspberry Pi OS runs on a 64-bit kernel, so the machine's name is not enough.
here=$("$python" -c 'import platform, sys
bits = "" if sys.maxsize > 2**32 else " with a 32-bit system"
print("Python %d.%d on" % sys.version_info[:2], platform.machine() + bits)')
wanted=$(cat "$bundle/target")
[ "$here" = "$wanted" ] || fail "this bundle is for $wanted, and this is $here"

umask 022
# Debian keeps pip out of a bare system, so it runs from its own wheel.
# picamera2 comes only from apt, so the system's packages stay in view.
"$python" -m venv --without-pip --system-site-packages "$folder"
set -- "$bundle"/wheels/pip-*.whl
"$folder/bin/python" "$1/pip" install --quiet --no-index --disable-pip-version-check \
    --force-reinstall --no-deps --ignore-requires-python "$bundle"/wheels/*.whl
cp -R "$bundle/models" "$folder/"
rm -f "$folder/models/default"
if [ -f "$bundle/default-model" ]; then
    ln -s -- "$(cat "$bundle/default-model")" "$folder/models/default"
fi

"$folder/bin/edge-derm" infer "$bundle/lesion.jpg" --delegate cpu
echo "Installed $folder/bin/edge-derm"
