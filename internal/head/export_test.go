package head

import (
	"context"

	"github.com/troupe-runtime/troupe/internal/head/core"
)

// Write runs f on the core as a request would.
func (h *Head) Write(ctx context.Context, f func(*core.Core) error) error {
	r, err := h.leading(ctx)
	if err != nil {
		return err
	}
	return r.write(f)
}
