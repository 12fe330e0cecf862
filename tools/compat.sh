#!/bin/bash
# Fails if the protocol or a public Go package breaks what worked at the given commit. Run it through `make compat`.
set -euo pipefail

old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT
git archive "$1" | tar --extract --directory "$old"
status=0

buf breaking --against "$old" || status=1

# apidiff leaves out internal packages, and exits 0 whatever it finds.
module=$(go list -m)
(cd "$old" && apidiff -m -w api "$module")
breaks=$(apidiff -m -incompatible "$old/api" "$module" 2> >(grep -v '^Ignoring internal package' >&2))
if [[ $breaks ]]; then
  echo "$breaks"
  status=1
fi
exit "$status"
