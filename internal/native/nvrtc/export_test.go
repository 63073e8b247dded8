package nvrtc

var EntryPoints = entryPoints
