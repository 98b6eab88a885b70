// Package fakeclient recognises client-go's fake clients, which lack much that a server does.
package fakeclient

// Is reports whether a client is one of client-go's fakes, generated ones included. They all embed testing.Fake.
func Is(client any) bool {
	_, ok := client.(interface{ ClearActions() })
	return ok
}
