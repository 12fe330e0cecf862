package troupev1_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/encoding/protojson"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// The JSON that grpcurl takes is the same request that [troupev1.ControlServiceClient] sends.
func Example() {
	const text = `{"spec": {"name": "demo", "strategy": "STRATEGY_SPREAD", "bundles": [{"resources": {"gpu": 1}, "count": 2}]}}`
	var request troupev1.CreateGroupRequest
	if err := protojson.Unmarshal([]byte(text), &request); err != nil {
		log.Fatal(err)
	}
	spec := request.GetSpec()
	fmt.Println(spec.GetName(), spec.GetStrategy(), spec.GetBundles()[0].GetCount())
	// Output: demo STRATEGY_SPREAD 2
}
