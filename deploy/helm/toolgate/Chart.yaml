apiVersion: v2
name: toolgate
description: A proxy between coding agents and their model APIs that judges every tool call
type: application
version: 0.1.0
appVersion: 0.1.0
