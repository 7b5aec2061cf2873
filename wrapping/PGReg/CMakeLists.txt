set(MODULE_NAME PGReg)

set(MODULE_PYTHON_SCRIPTS
  ${MODULE_NAME}.py
  ${MODULE_NAME}Lib/__init__.py
  ${MODULE_NAME}Lib/background.py
  ${MODULE_NAME}Lib/environment.py
  ${MODULE_NAME}Lib/logic.py
  ${MODULE_NAME}Lib/nodes.py
  ${MODULE_NAME}Lib/result.py
  ${MODULE_NAME}Lib/unsent.py
  ${MODULE_NAME}Lib/worker.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/${MODULE_NAME}.svg
  Resources/UI/${MODULE_NAME}.ui
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )
