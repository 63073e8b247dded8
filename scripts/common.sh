# Shared by .ci/run and scripts/gpu-bundle, which run from the repository's root.

# Where `.ci/run install` puts what comes from conda-forge.
tools=${FANFOLD_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/fanfold/ci}

# Prints the folder of every Go module, the root first.
modules() {
	find . \( -name '.?*' -o -name testdata -o -path ./dist \) -prune -o -name go.mod -printf '%h\n' | LC_ALL=C sort
}

# Whether the module in a folder is built with cgo against the CUDA headers.
links_cuda() { grep -q 'gorgonia\.org/cu ' "$1/go.mod"; }

# Points cgo at the CUDA 12 headers and the stub of libcuda, or fails if they are not installed.
use_cuda_headers() {
	local cuda=$tools/cuda/targets/x86_64-linux
	[[ -f $cuda/include/cuda.h ]] || return
	export CGO_ENABLED=1 CGO_CFLAGS="-O2 -I$cuda/include" CGO_LDFLAGS="-L$cuda/lib/stubs -L$cuda/lib"
}
