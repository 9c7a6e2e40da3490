from popstrata.cli import main

raise SystemExit(main())
