// Package typednil sees a nil pointer inside an interface, which is what a miss in a map of objects returns.
package typednil

import "reflect"

// Is reports whether v is nil, or holds a nil pointer.
func Is(v any) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
