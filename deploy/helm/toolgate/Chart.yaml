apiVersion: v2
name: toolgate
description: A proxy between coding agents and their model APIs that judges every tool call
type: application
version: 0.2.0
appVersion: 0.2.0
