package nodeshare

import (
	"encoding/hex"

	"github.com/fanfold/fanfold/internal/dev/backend/cuda"
)

// Identity returns the UUID of a GPU that the driver has found. Unlike the ordinal, it is the same
// in processes that see different GPUs. It is empty if the driver does not tell, so that such GPUs
// pass for one.
func Identity(ordinal int) string {
	uuid, err := cuda.UUID(ordinal)
	if err != nil {
		return ""
	}
	return hex.EncodeToString(uuid[:])
}
