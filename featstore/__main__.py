from featstore.cli import main

raise SystemExit(main())
