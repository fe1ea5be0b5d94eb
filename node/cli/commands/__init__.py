"""The functions of the commands. `application.COMMANDS` names each one, and imports its module on demand."""
