// Package evenkeel is a library for people who write Kubernetes controllers.
package evenkeel
