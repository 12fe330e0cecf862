//go:build !linux

package main

import "errors"

func describeHardware() (string, error) { return "", errors.New("the benchmarks need Linux") }
