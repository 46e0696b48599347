apiVersion: v2
name: binferry
description: A poller and its standby, with their state on a server.
version: 1.0.0
