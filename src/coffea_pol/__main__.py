from coffea_pol.cli.app import main

if __name__ == "__main__":
    main()
