from machinist_cli.main import main

raise SystemExit(main())
