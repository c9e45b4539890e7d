from lanefold.cli.main import app

if __name__ == "__main__":  # Worker processes import this module too.
    app(prog_name="lanefold")
