SNAPSHOT: object
