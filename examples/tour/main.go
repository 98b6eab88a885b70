// Tour shows what each Evenkeel package is for. It needs no cluster.
package main

func main() {}
