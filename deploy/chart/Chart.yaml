apiVersion: v2
name: binferry
description: A poller and its standby, with their state on a server.
version: 0.1.0
