package native

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// CUDAPlaces returns where NVIDIA's libraries are installed off the loader's path: the environments and
// toolkits that the user has chosen, the usual toolkits, and then pip's packages.
func CUDAPlaces() (places []Place) {
	conda, virtual := os.Getenv("CONDA_PREFIX"), os.Getenv("VIRTUAL_ENV")
	for _, root := range distinct(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), conda, "/usr/local/cuda", "/opt/cuda") {
		places = append(places, Place{filepath.Join(root, "lib64"), filepath.Join(root, "lib")})
	}
	// Up to CUDA 12 each wheel has a folder of its own, and from 13 most share nvidia/cu13.
	wheels := func(pattern string, roots ...string) {
		for _, root := range distinct(roots...) {
			if place := slices.Concat(glob(root, pattern+"nvidia/cuda_nvrtc/lib"), glob(root, pattern+"nvidia/nccl/lib"),
				glob(root, pattern+"nvidia/cu[1-9][0-9]/lib")); len(place) > 0 {
				places = append(places, place)
			}
		}
	}
	wheels("", filepath.SplitList(os.Getenv("PYTHONPATH"))...)
	python, _ := exec.LookPath("python3")
	home, _ := os.UserHomeDir()
	wheels("lib*/python3*/*-packages/", virtual, conda, filepath.Dir(filepath.Dir(python)), filepath.Join(home, ".local"), "/usr/local", "/usr")
	return places
}

// distinct drops repeats, and relative paths, by which a library could come from the working folder.
func distinct(paths ...string) (kept []string) {
	for _, path := range paths {
		if filepath.IsAbs(path) && !slices.Contains(kept, path) {
			kept = append(kept, path)
		}
	}
	return kept
}

// glob takes root literally.
func glob(root, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(root), pattern) // the patterns are well formed
	for i := range paths {
		paths[i] = filepath.Join(root, paths[i])
	}
	return paths
}
