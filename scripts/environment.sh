# shellcheck shell=bash
# Sets $repository, $CHANGEOVER_TOOLS and PATH for the scripts beside it.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

if [ -z "${CHANGEOVER_TOOLS:-}" ]; then
  CHANGEOVER_TOOLS=$repository/.tools
  # A git worktree shares the tools of its main checkout.
  if [ -f "$repository/.git" ] && shared=$(git -C "$repository" rev-parse --path-format=absolute --git-common-dir 2>/dev/null); then
    CHANGEOVER_TOOLS=$(dirname "$shared")/.tools
  fi
fi
[[ $CHANGEOVER_TOOLS == /* ]] || CHANGEOVER_TOOLS=$PWD/$CHANGEOVER_TOOLS
export CHANGEOVER_TOOLS

# .tools/bin holds the pinned Pulumi CLI and comes first. conda-forge's programs never hide the system's.
export PATH=$repository/node_modules/.bin:$CHANGEOVER_TOOLS/bin:$PATH:/usr/sbin:/sbin:$CHANGEOVER_TOOLS/conda/bin
